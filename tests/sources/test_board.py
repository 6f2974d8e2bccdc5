from nodeagent.sources.board import Slot


def test_a_listener_that_raises_stops_nobody_and_is_logged_once(caplog):
    slot, heard = Slot[int](), []
    slot.on_change(lambda: 1 / 0)
    slot.on_change(lambda: heard.append(slot.value))
    for value in (1, 2):
        slot.set(value, valid_for=None)
    assert heard == [1, 2]
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    caplog.clear()
