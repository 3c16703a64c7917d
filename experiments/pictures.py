"""Draw the pictures of the README and of docs/pictures.md."""

import numpy as np
from matplotlib.figure import Figure
from report import Report
from sklearn.datasets import make_moons

from tilecode_rl import KATAClassifier, Sarsa, TileCoder, plots, sweep

report = Report(__doc__)
steps = 20_000 if report.quick else None  # By default, the preset's.

coder = TileCoder([-1.2, -0.07], [0.6, 0.07], n_tilings=4, n_tiles=4)
names = ["position (m)", "velocity (m/step)"]
report.figure("tilings", plots.tilings(coder, [-0.4, 0.012], names=names))

car = Sarsa("MountainCar-v0", seed=0).learn(steps)
figure = Figure((11, 4.2), layout="constrained")
plots.value_surface(car, cost=True, ax=figure.add_subplot(1, 2, 1, projection="3d"))
plots.policy_map(car, ax=figure.add_subplot(1, 2, 2))
report.figure("mountain_car", figure)

policies = {"Sarsa": car, "push along the velocity": lambda obs: 2 * int(obs[1] >= 0)}
report.figure("episode", plots.episode(policies, "MountainCar-v0"))

if not report.quick:
    pendulum = Sarsa("Pendulum-v1", seed=0).learn(3_000_000)
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    plots.value_map(pendulum, ax=left)
    plots.policy_map(pendulum, ax=right)
    report.figure("pendulum_maps", figure)

    grid = {"alpha": [0.025, 0.05, 0.1, 0.2, 0.4, 0.8], "lam": [0.0, 0.5, 0.9], "preset": [None]}
    results = sweep("MountainCar-v0", grid, seeds=10, episodes=300, n_eval_episodes=0, curves=True)
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    chosen = results[results["alpha"] == 0.2].groupby("lam")
    runs = {f"lam={lam}": rows for lam, rows in chosen}
    plots.learning_curves(runs, x="episodes", n_points=60, title="alpha = 0.2", ax=left)
    plots.sensitivity_curves(results, "alpha", by="lam", metric="mean_training_return", ax=right)
    report.figure("curves", figure)

    X, y = make_moons(600, noise=0.2, random_state=0)
    labels = np.array(["upper", "lower"])[y]
    report.figure("regions", plots.decision_regions(KATAClassifier().fit(X, labels), X, labels))
