"""Trains variants over seeds and hyperparameters, and writes a report. Run the same command again to resume.

python sweep.py --config=positions_quick --workdir=runs/quick
python sweep.py --config=lm_small --over=model.position=rope,alibi --over=optim.lr=3e-3,1e-2 --seeds=3 --workdir=runs/lm
python sweep.py --runs=runs/rope,runs/alibi --workdir=runs/report
"""

from attnlab.cli import launchers

if __name__ == "__main__":
    launchers.sweep()
