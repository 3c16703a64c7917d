import io

import pytest
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorboard.util.tensor_util import make_ndarray

from tilecode_rl.event_log import EventLog


def curve(folder):
    events = EventAccumulator(str(folder)).Reload().Tensors("score")
    return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]


def test_a_resumed_log_replaces_what_came_after_its_checkpoint(tmp_path):
    first = EventLog(tmp_path)
    for step in (10, 20, 30):
        first.scalars(step, {"score": 1.0})
    assert curve(tmp_path) == [(10, 1), (20, 1), (30, 1)]
    EventLog(tmp_path, step=21).scalars(25, {"score": 2.0})
    assert curve(tmp_path) == [(10, 1), (20, 1), (25, 2)]


def test_a_record_torn_by_a_kill_does_not_hide_the_resumed_run(tmp_path):
    first = EventLog(tmp_path)
    for step in (10, 20):
        first.scalars(step, {"score": 1.0})
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    EventLog(tmp_path, step=11).scalars(15, {"score": 2.0})
    assert curve(tmp_path) == [(10, 1), (15, 2)]


def test_images_and_hyperparameters_read_back(tmp_path):
    png, log = io.BytesIO(), EventLog(tmp_path)
    Image.new("RGB", (3, 2)).save(png, "png")
    log.image(5, "map", png.getvalue())
    log.hyperparameters({"alpha": 0.5, "n_tiles": [4, 8], "trace": None})
    events = EventAccumulator(str(tmp_path)).Reload()
    assert list(events.Tensors("map")[0].tensor_proto.string_val) == [b"3", b"2", png.getvalue()]
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    found = metadata.parse_session_start_info_plugin_data(content).hparams
    assert found["alpha"].number_value == 0.5
    assert (found["n_tiles"].string_value, found["trace"].string_value) == ("[4, 8]", "null")


def test_a_failed_write_raises_in_the_caller(tmp_path):
    log = EventLog(tmp_path / "run")
    (tmp_path / "run").rename(tmp_path / "moved")
    with pytest.raises(OSError, match="tfevents"):
        log.scalars(1, {"score": 1.0})


def test_a_schedule_is_logged_as_numbers(tmp_path):
    EventLog(tmp_path).hyperparameters({"alpha": {"start": 0.5, "end": 0.1, "steps": 9}})
    (content,) = EventAccumulator(str(tmp_path)).Reload().PluginTagToContent("hparams").values()
    found = metadata.parse_session_start_info_plugin_data(content).hparams
    numbers = {name: value.number_value for name, value in found.items()}
    assert numbers == {"alpha": 0.5, "alpha_end": 0.1, "alpha_steps": 9}
