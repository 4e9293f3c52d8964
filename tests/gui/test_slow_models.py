"""A model that takes for ever to plan holds nothing else up."""

import pytest

from arenascope_resources import ATTENTION, LINEAR
from support.slow_planning import Planning
from support.window import click_tab, drag_in, drop, run_shapes, settle, type_into, wait_for


@pytest.fixture
def planning(monkeypatch):
    return Planning(monkeypatch)


def get_stuck(window, planning, where):
    if where != "loading":
        drop(window, ATTENTION)
    if where == "loading behind a queue":
        window.workspace.queue.pause(True)
        window.workspace.run()
    planning.endless = True
    if where.startswith("loading"):
        drag_in(window, ATTENTION)()
    elif where == "editor":
        type_into(window.editor.fields["batch"], 7)
    else:
        window.workspace.run({"batch": 7})
    wait_for(planning.stuck.is_set)
    planning.endless = False


@pytest.mark.parametrize("where", ["loading", "loading behind a queue", "editor", "run"])
def test_another_model_opens(window, planning, where):
    get_stuck(window, planning, where)
    drag_in(window, LINEAR)()
    settle(window, seconds=60)
    assert window.workspace.next_run.model.path == LINEAR and window.workspace.next_run.plan
    assert not window.notices.cards


@pytest.mark.parametrize("where", ["loading", "editor"])
def test_the_window_closes(window, planning, where):
    get_stuck(window, planning, where)
    window.close()
    assert window.worker_ended  # and a fixture fails the test on any thread that is left


def test_a_new_shape_is_planned_once_for_the_editor_the_run_and_peak(linear, planning):
    type_into(linear.editor.fields["batch"], 7)
    settle(linear)
    run_shapes(linear)
    linear.workspace.histories.select(1)
    click_tab(linear, "Peak")
    assert linear.workspace.histories.snapshot.shapes == "batch=7"
    assert len(planning.planned) == 1
