"""Predicts for standard input: one line out for each line in.

python predict.py --workdir=runs/mine --beam=4 < in.en > out.de
echo "a dog runs ." | python predict.py --workdir=runs/mine --attention=page.html
"""

from attnlab.cli import launchers

if __name__ == "__main__":
    launchers.predict()
