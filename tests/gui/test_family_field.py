"""The window asks for the family of a config that it refuses."""

from explorer.plan.options import Options
from tests.conftest import TINY_MODEL
from tests.support.user import User


def test_a_refused_config_is_given_its_family_and_the_next_model_is_not(qtbot, write, tiny_model):
    user = User(qtbot, Options("t4", "gemm:64x64x64"))
    field = user.window.more.family
    assert not field.isVisible()

    novel = write("novel.json", TINY_MODEL | {"model_type": "novel"})
    user.drop(novel)
    assert '"novel" is not known' in user.state.messages.text
    assert "Read as family" in user.state.messages.text
    assert field.isVisible()
    assert field.box.hasFocus()

    user.type_into(field, "lama")
    user.wait()
    assert "Did you mean llama?" in user.state.messages.text
    user.type_into(field, "Llama")
    user.wait()
    assert (user.run.options.model, user.run.options.family) == (novel, "llama")
    assert any("read as llama" in warning for warning in user.state.summary.warnings)
    assert field.box.currentText() == "llama"

    user.drop(tiny_model)
    assert (user.run.options.model, user.run.options.family) == (tiny_model, None)
    assert not field.isVisible()
