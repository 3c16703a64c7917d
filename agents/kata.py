"""KATA: fit a classifier in one pass over two shards, merge them, and explain a decision."""

import argparse

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from tilecode_rl import KATAClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="changes nothing: the run is short")
parser.parse_args()

iris = load_iris(as_frame=True)
species = iris.target_names[iris.target]
X, X_test, y, y_test = train_test_split(iris.data, species, stratify=species, random_state=0)

# Shards can be merged only if their tilings are equal, so nothing is left to the data.
tiling = {"bounds": ([4, 2, 1, 0], [8, 4.5, 7, 2.5]), "n_tiles": 4, "n_tilings": 16}
model = KATAClassifier(**tiling).fit(X[:50], y[:50])
model.merge(KATAClassifier(**tiling).fit(X[50:], y[50:]))
print(f"Held-out accuracy: {model.score(X_test, y_test):.3f}, from {model.n_visited_} tiles")

why = model.explain(X_test.iloc[0])
best = why.probabilities.argmax()
tile = why.contributions[:, best].argmax()
print(f"The first test row is {why.prediction}, with probability {why.probabilities[best]:.2f}.")
print(f"The tile that says the most gives {why.contributions[tile, best]:.2f} of that:")
for name, low, high in zip(X.columns, why.lower[tile], why.upper[tile], strict=True):
    print(f"  {name} from {low:.2f} to {high:.2f}")
