"""Makes a run of a Hugging Face model, or writes a run's model in another program's format.

python convert.py --source=gpt2 --workdir=runs/gpt2
python convert.py --workdir=runs/kn5 --to=arpa --output=kn5.arpa
"""

from attnlab.cli import launchers

if __name__ == "__main__":
    launchers.convert()
