import numpy as np
import pandas as pd
import pytest

from tilecode_rl import summarise


def table(scores):
    """Results with these greedy scores by alpha. NaN is a diverged run."""
    rows = [
        (alpha, seed, "diverged" if np.isnan(score) else "ok", -score, score)
        for alpha, values in scores.items()
        for seed, score in enumerate(values)
    ]
    names = ["alpha", "seed", "status", "mean_training_return", "mean_return"]
    return pd.DataFrame(rows, columns=names).rename_axis("run").reset_index()


def test_settings_rank_by_their_mean():
    summary = summarise(table({0.1: [1, 2, 3], 0.2: [7, 8, 12], 0.3: [4, 4, 4]}))
    assert list(summary) == ["alpha", "runs", "failed", "mean", "ci_low", "ci_high"]
    assert summary[["alpha", "mean"]].to_numpy().tolist() == [[0.2, 9], [0.3, 4], [0.1, 2]]
    assert summary.loc[1, ["ci_low", "ci_high"]].tolist() == [4, 4]


@pytest.mark.parametrize(("confidence", "z"), [(0.95, 1.96), (0.5, 0.674)])
def test_the_interval_of_many_normal_scores_is_the_normal_one(confidence, z):
    scores = np.random.default_rng(0).normal(10, 3, 400)
    row = summarise(table({0.1: scores}), confidence=confidence).iloc[0]
    half = z * scores.std() / 20
    assert row["ci_high"] - scores.mean() == pytest.approx(half, rel=0.1)
    assert scores.mean() - row["ci_low"] == pytest.approx(half, rel=0.1)


def test_a_lucky_survivor_ranks_below_a_setting_that_never_fails():
    summary = summarise(table({1.0: [np.nan, 100], 2.0: [np.nan, np.nan], 0.1: [1, 2]}))
    assert summary[["alpha", "failed"]].to_numpy().tolist() == [[0.1, 0], [1, 1], [2, 2]]
    assert summary["mean"].fillna(-1).tolist() == [1.5, 100, -1]
    assert summary["ci_low"].isna().tolist() == [False, True, True]


def test_the_order_and_index_of_the_rows_change_nothing():
    results = table({0.1: [1, 5, 2, 9], 0.2: [3, 4, 8, 6]})
    shuffled = results.sample(frac=1, random_state=0).set_axis([0] * 8)
    pd.testing.assert_frame_equal(summarise(shuffled), summarise(results))


def test_an_option_left_at_none_is_a_setting_too():
    assert summarise(table({None: [3, 4], 0.1: [1, 2]}))["mean"].tolist() == [3.5, 1.5]


def test_the_training_return_ranks_where_nothing_was_scored():
    results = table({0.1: [1, 2], 0.2: [3, 4]}).assign(mean_return=np.nan)
    assert summarise(results)["alpha"].tolist() == [0.1, 0.2]


def test_any_columns_can_be_the_metric_and_the_grouping():
    results = table({0.1: [1, 2], 0.2: [3, 6]}).assign(doubled=lambda t: 2 * t["mean_return"])
    assert summarise(results, "doubled", by="seed")["mean"].tolist() == [8, 4]
    assert summarise(results, by=[])[["runs", "mean"]].to_numpy().tolist() == [[4, 3]]


@pytest.mark.parametrize("arguments", [{"metric": "status"}, {"by": "alpah"}, {"confidence": 95}])
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        summarise(table({0.1: [1, 2]}), **arguments)


def test_a_table_of_ones_own_needs_no_status():
    table = pd.DataFrame({"alpha": [1, 1, 2, 2], "seed": [0, 1] * 2, "cost": [1, 3, 5, np.nan]})
    summary = summarise(table, "cost")
    assert summary[["alpha", "failed", "mean"]].to_numpy().tolist() == [[1, 0, 2], [2, 1, 5]]
    with pytest.raises(ValueError, match=r"metric must be one of.*'cost'"):
        summarise(table)
