"""Trains a model and prints its scores. Run the same command again to resume.

python train.py --config=quickstart --workdir=runs/first
python train.py --config=small --config.data.train=train.en,train.de --workdir=runs/mine
python train.py --config=small --help
"""

from attnlab.cli import launchers

if __name__ == "__main__":
    launchers.train()
