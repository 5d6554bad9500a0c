"""Scores a trained run.

python eval.py --workdir=runs/mine
python eval.py --workdir=runs/mine --data=test.en,test.de --checkpoint=average:3 --output=hyp.de --json
"""

from attnlab.cli import launchers

if __name__ == "__main__":
    launchers.evaluate()
