import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tilecode_rl import plots
from tilecode_rl.plots.style import as_png


def line(figure, index=0):
    return figure.axes[0].lines[index].get_xydata().T


def band(figure):
    x, y = figure.axes[0].collections[0].get_paths()[0].vertices.T
    return np.array([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)]).T


def test_the_band_over_seeds_is_students_interval_of_the_mean():
    runs = np.random.default_rng(0).normal(size=(5, 30))
    figure = plots.learning_curves(runs)
    assert line(figure) == pytest.approx(np.array([np.arange(1, 31), runs.mean(axis=0)]))
    expected = stats.t.interval(0.95, 4, runs.mean(axis=0), stats.sem(runs))
    assert band(figure) == pytest.approx(np.clip(expected, runs.min(), runs.max()))


def test_a_column_of_runs_is_a_list_of_them():
    column = pd.Series([np.array([1.0, 2]), np.array([3.0, 6, 9])], index=[7, 8])
    assert line(plots.learning_curves(column)).tolist() == [[1, 2], [2, 4]]


def test_a_long_run_is_averaged_into_few_points():
    returns = np.random.default_rng(0).normal(size=300_000)
    figure = plots.learning_curves(returns, n_points=100)
    assert line(figure)[1] == pytest.approx(returns.reshape(100, -1).mean(axis=1))
    assert band(figure) == pytest.approx(np.percentile(returns.reshape(100, -1), (10, 90), axis=1))


def test_steps_place_episodes_where_they_ended_and_the_shortest_run_ends_the_line():
    short = pd.DataFrame({"return": [1.0, 2, 3], "length": [10, 20, 30]})
    long = pd.DataFrame({"return": [3.0, 4, 5, 99], "length": [10, 20, 30, 500]})
    assert line(plots.learning_curves(short, y="length")).tolist() == [[10, 30, 60], [10, 20, 30]]
    assert line(plots.learning_curves([short, long])).tolist() == [[10, 30, 60], [2, 3, 4]]


def test_labels_are_text_and_an_empty_run_is_no_error():
    figure = plots.learning_curves({r"_$\bad{$": [1.0, 2.0], "none": []}, title=r"$\bad{$")
    assert len(figure.axes[0].get_legend().get_texts()) == 2
    assert as_png(figure).startswith(b"\x89PNG")
    assert plots.learning_curves([]).axes[0].texts[0].get_text() == "No episode has ended."


@pytest.mark.parametrize(
    ("runs", "options", "cause"),
    [
        ([1.0, np.nan], {}, "finite"),
        ({}, {}, "no runs"),
        ([1.0], {"x": "steps"}, "lengths"),
        ([1.0], {"y": "loss"}, "y must be"),
        ({"return": [1.0], "length": [1, 2]}, {}, "for each episode"),
        ({n: [1.0] for n in range(40)}, {}, "too many"),
    ],
)
def test_bad_runs_are_refused(runs, options, cause):
    with pytest.raises(ValueError, match=cause):
        plots.learning_curves(runs, **options)


def test_sensitivity_draws_sorted_means_and_no_point_where_a_seed_failed():
    results = pd.DataFrame(
        {
            "alpha": [0.5, 0.5, 0.1, 0.1, 0.9, 0.9] * 2,
            "lam": [0.0] * 6 + [0.9] * 6,
            "mean_return": [1, 3, 5, 9, 100, np.nan] + [0] * 6,
        }
    )
    figure = plots.sensitivity_curves(results, "alpha", by="lam")
    np.testing.assert_array_equal(line(figure), [[0.1, 0.5, 0.9], [7, 2, np.nan]])
    bar = figure.axes[0].collections[0].get_segments()[0][:, 1]
    assert bar == pytest.approx(stats.t.interval(0.95, 1, 7, stats.sem([5, 9])))
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["0.0", "0.9"]


def test_sensitivity_takes_words_and_missing_values_as_categories():
    results = pd.DataFrame({"trace": ["dutch", None], "mean_return": [1.0, 2.0]})
    assert line(plots.sensitivity_curves(results, "trace")).tolist() == [[0, 1], [1, 2]]


def test_settings_that_are_words_stand_side_by_side_and_are_not_joined():
    results = pd.DataFrame({"trace": ["a", "b"] * 2, "lam": [0, 0, 1, 1], "mean_return": 1.0})
    first, second = plots.sensitivity_curves(results, "trace", by="lam").axes[0].containers
    assert first[0].get_linestyle() == "None"
    assert (first[0].get_xdata() < second[0].get_xdata()).all()


def test_a_band_stays_within_the_returns_that_were_seen():
    assert band(plots.learning_curves([[10, 500], [500, 500]])).tolist() == [[10, 500], [500, 500]]


def test_a_long_label_leaves_the_axes_their_room():
    figure = plots.learning_curves({"alpha=Schedule(0.5, 0.1, 1000), " * 5: [1.0, 2.0]})
    figure.draw_without_rendering()
    assert figure.axes[0].get_position().width > 0.5


@pytest.mark.parametrize(
    ("values", "scale"), [(np.arange(1, 19) / 10, "linear"), (0.5 ** np.arange(6), "log")]
)
def test_an_options_axis_has_the_scale_that_spreads_its_values_best(values, scale):
    results = pd.DataFrame({"alpha": values, "mean_return": 1.0})
    assert plots.sensitivity_curves(results, "alpha").axes[0].get_xscale() == scale
