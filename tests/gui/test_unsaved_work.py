"""No key, click or drop loses work: the window asks first, or keeps the work and brings it back."""

import shutil
from pathlib import Path

import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QWidget

from explorer.gui.shell.application import starting_window
from explorer.gui.state.views import current_view
from explorer.hardware.spec.loading import load_chip
from explorer.plan.options import Options
from explorer.study.study_file import Study, read_study, study_bytes
from explorer.study.unpacking import unpacked_folder
from tests.conftest import SHORT_CHIP, TINY_MODEL
from tests.support.document_steps import GEMM, save, saved, set_batch, start_tour
from tests.support.user import CONTROL, LEFT, Key, User

Drop = Qt.DropAction


@pytest.fixture
def study(write, tmp_path):
    """Its chip exists nowhere but in it."""
    chip = write("gone/mine.toml", SHORT_CHIP.replace("[8, 8]", "[2, 2]"))
    path = Path(write("work.study", study_bytes(Study(Options(chip, GEMM, batch=2), sections={"notes": "mine"}))))
    shutil.rmtree(tmp_path / "gone")
    return path


@pytest.fixture
def other_study(write):
    return Path(write("other.study", {"study_format": 1, "options": {"chip": "mtia-v2", "model": "gemm:32x32x32"}}))


@pytest.fixture
def user(qtbot, study):
    return User(qtbot, window=starting_window([study]))


def test_saving_in_a_tour_leaves_the_study_and_closing_it_brings_all_back(user, study, tmp_path):
    content = study.read_bytes()
    set_batch(user, 3)
    user.window.cost.sheet.boxes[0, "chip"].setFocus()
    user.type_over(user.window.cost.sheet.boxes[0, "chip"], "777")
    user.window.chip_view.setFocus()
    user.press(Key.Key_C)
    options, view = user.state.requests.options, current_view(user.state)

    start_tour(user)
    assert "work.study" not in user.window.windowTitle()
    user.press(Key.Key_Z, CONTROL)
    assert user.state.requests.options.chip == "t4"
    save(user)
    user.answer_dialog(tmp_path / "tour")
    user.qtbot.waitUntil((tmp_path / "tour.study").exists)
    assert study.read_bytes() == content
    assert not {"notes", "prices"} & set(saved(tmp_path / "tour.study"))

    user.activate()
    user.press(Key.Key_X)
    assert (user.state.requests.options, user.run.options, current_view(user.state)) == (options, options, view)
    assert user.run.formats.weight == "bf16"
    assert "work.study (changed)" in user.window.windowTitle()
    save(user)
    assert (saved(study)["options"]["batch"], saved(study)["prices"], saved(study)["notes"]) == (
        3,
        {"chip": 777},
        "mine",
    )
    user.press(Key.Key_Z, CONTROL)
    user.wait()
    assert user.run.options.batch == 2


def test_a_tour_brings_back_a_comparison(user):
    user.press(Key.Key_K, CONTROL)
    sides = user.window.comparison.sides
    user.qtbot.waitUntil(lambda: sides.compared is not None, timeout=60_000)
    compared = sides.compared
    start_tour(user)
    assert not user.window.is_comparing
    user.press(Key.Key_X)
    assert user.window.is_comparing
    assert sides.compared is compared


@pytest.mark.parametrize(
    ("answer", "batch_in_file", "chip_on_screen"),
    [("Cancel", 2, "My chip"), ("Don't save", 2, "MTIA v2"), ("Save", 5, "MTIA v2")],
)
def test_opening_another_study_asks_first(user, study, other_study, answer, batch_in_file, chip_on_screen):
    set_batch(user, 5)
    user.drop(other_study)
    assert "work.study" in user.question.windowTitle()
    user.answer(answer)
    user.qtbot.waitUntil(lambda: not user.window.background.jobs)
    assert (saved(study)["options"]["batch"], user.run.chip.name) == (batch_in_file, chip_on_screen)


def test_nothing_of_one_study_reaches_the_file_of_the_next(user, study, other_study):
    content = study.read_bytes()
    user.wait = lambda: None
    user.drop(other_study)
    set_batch(user, 7)  # while it is still opening
    User.wait(user)
    for _ in range(3):
        user.press(Key.Key_Z, CONTROL)
        User.wait(user)
    save(user)
    assert study.read_bytes() == content
    assert saved(other_study)["options"] == {"chip": "mtia-v2", "model": "gemm:32x32x32", "batch": 7}
    assert "notes" not in saved(other_study)


def test_a_refused_study_that_is_given_what_it_lacks_belongs_to_its_own_file(user, study, write):
    from tests.support.onnx_graphs import onnx_with_weights

    content = study.read_bytes()
    graph = write("net.onnx", onnx_with_weights(rows="height"))
    lacking = write("net.study", study_bytes(Study(Options("t4", graph))))
    user.drop(lacking)
    assert user.state.messages.is_error
    user.type_into(user.window.more.dims, "height=8")
    user.wait()
    save(user)
    assert study.read_bytes() == content
    assert saved(lacking)["options"]["dims"] == ["height=8"]


def test_a_new_chip_and_model_together_or_a_measured_row_leave_the_file(user, study, short_chip, write):
    user.drop(short_chip, write("tiny.json", TINY_MODEL | {"num_hidden_layers": 1, "max_position_embeddings": 16}))
    assert (user.run.model.name, user.window.documents.document.path) == ("tiny", None)
    user.drop(study)
    set_batch(user, 4)
    user.window.accuracy.plot._play(Options("t4", GEMM))
    user.answer("Don't save")
    assert (user.run.options.chip, user.window.documents.document.path) == ("t4", None)


def test_two_windows_do_not_overwrite_each_other(qtbot, user, study, tmp_path):
    second = User(qtbot, window=starting_window([study]))
    for batch in (8, 9):
        set_batch(second, batch)
        save(second)
        assert not second.question
    user.activate()
    set_batch(user, 3)
    save(user)
    assert "changed on disk" in user.question.windowTitle()
    user.answer("Cancel")
    assert saved(study)["options"]["batch"] == 9
    save(user)
    user.answer("Replace")
    qtbot.waitUntil(lambda: saved(study)["options"]["batch"] == 3)

    second.activate()
    save(second)
    second.answer("Save as…")
    second.answer_dialog(tmp_path / "second")
    qtbot.waitUntil(lambda: "second.study" in second.window.windowTitle())
    assert [saved(path)["options"]["batch"] for path in (study, tmp_path / "second.study")] == [3, 9]


def test_quitting_asks_only_when_something_would_be_lost(qtbot, user, study):
    set_batch(user, 6)
    start_tour(user)
    user.press(Key.Key_Q, CONTROL)
    user.answer("Cancel")
    assert user.window.isVisible()
    user.press(Key.Key_Q, CONTROL)
    user.answer("Save")
    qtbot.waitUntil(lambda: not user.window.isVisible())
    assert saved(study)["options"]["batch"] == 6

    fileless = User(qtbot, Options("t4", GEMM, settings=("clock=1GHz",)))
    fileless.window.cost.set_prices({"chip": 5.0})
    fileless.press(Key.Key_Q, CONTROL)
    assert not fileless.window.isVisible()
    later = User(qtbot, window=starting_window([]))
    assert (later.run.options.settings, later.window.cost.prices) == (("clock=1GHz",), {"chip": 5})
    later.drop(study)
    assert "edits of the chip" in later.question.question.text


def test_changing_the_chip_asks_before_it_drops_edits(qtbot, short_chip, tmp_path):
    user = User(qtbot, Options("t4", GEMM, settings=("clock=1GHz",)))
    user.window.cost.set_prices({"chip": 5.0})
    for change in (lambda: user.choose(user.window.controls.chip, "MTIA v2"), lambda: user.drop(short_chip)):
        change()
        assert "clock=1GHz" in user.question.question.text
        user.answer("Cancel")
        assert (user.run.options.settings, user.window.controls.chip.box.currentData()) == (("clock=1GHz",), "t4")
    user.choose(user.window.controls.chip, "MTIA v2")
    user.answer("Drop the edits")
    assert (user.run.options, user.window.cost.prices) == (Options("mtia-v2", GEMM), {})
    user.press(Key.Key_Z, CONTROL)
    user.wait()
    assert (user.run.options.settings, user.window.cost.prices) == (("clock=1GHz",), {"chip": 5})

    user.press(Key.Key_K, CONTROL)
    comparison = user.window.comparison
    qtbot.waitUntil(lambda: comparison.sides.compared is not None, timeout=60_000)
    user.choose(comparison.cards[0].chip, "MTIA v2")
    user.answer("Cancel")
    assert comparison.sides.asked.sides[0].options.settings == ("clock=1GHz",)


def test_an_edited_comparison_is_neither_dropped_nor_saved_unseen(qtbot, user, study):
    user.press(Key.Key_K, CONTROL)
    comparison = user.window.comparison
    qtbot.waitUntil(lambda: comparison.sides.compared is not None, timeout=60_000)
    user.choose(comparison.cards[0].chip, "MTIA v2")
    qtbot.waitUntil(lambda: not comparison.is_busy, timeout=60_000)
    user.activate()
    user.press(Key.Key_K, CONTROL)
    save(user)
    assert "compare" not in saved(study)
    assert user.window.documents.unsaved == ["a comparison"]
    user.press(Key.Key_K, CONTROL)
    user.answer("Go back to it")
    save(user)
    assert saved(study)["compare"]["sides"][0]["options"]["chip"] == "mtia-v2"
    assert list(saved(study)["files"]) == ["chip-0/mine.toml"]
    assert not user.window.documents.unsaved


def test_an_open_study_and_its_variant_outlive_the_cache(user, study, tmp_path):
    user.window.specs.edit("clock", "1 GHz")
    user.wait()
    user.window.specs.save_to(tmp_path / "variant.toml")
    user.qtbot.waitUntil((tmp_path / "variant.toml").exists)
    shutil.rmtree(unpacked_folder())
    assert load_chip(str(tmp_path / "variant.toml")).clock_hz == 1e9
    save(user)
    assert read_study(study).options.settings[0] == "clock=1 GHz"
    shutil.rmtree(unpacked_folder())
    set_batch(user, 4)
    assert user.run.options.batch == 4


@pytest.mark.parametrize("offered", [Drop.MoveAction | Drop.CopyAction | Drop.LinkAction, Drop.MoveAction])
def test_a_drop_is_only_ever_a_copy(user, short_chip, offered):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(short_chip)])
    details = (offered, data, LEFT, Qt.KeyboardModifier.ShiftModifier)
    at = QPoint(600, 300)
    for event in (QDragEnterEvent(at, *details), QDragMoveEvent(at, *details), QDropEvent(QPointF(at), *details)):
        assert event.proposedAction() == Drop.MoveAction
        QApplication.sendEvent(user.window, event)
        assert event.isAccepted() == (offered != Drop.MoveAction)
        assert not event.isAccepted() or event.dropAction() == Drop.CopyAction
    user.wait()
    assert (user.run.options.chip == short_chip) == (offered != Drop.MoveAction)


def test_no_field_of_any_view_takes_a_drop_for_itself(user):
    """Qt's text fields accept a file's name as a move."""
    user.window.sweep.form.fill([("batch", "1,2")], "none")
    assert user.window.accuracy and user.window.comparison
    takers = [child for child in user.window.findChildren(QWidget) if child.acceptDrops()]
    assert [child.accessibleName() or type(child).__name__ for child in takers] == []
