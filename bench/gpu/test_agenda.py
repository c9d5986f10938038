import contextlib
import io
import tempfile
import unittest
from pathlib import Path

from agenda import FAILED, GRACE_S, LEFT, PASSED, TIMED_OUT, Agenda, Step


class Agendas(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))

    def test_carries_on_past_failures_and_repeats_only_what_is_asked(self) -> None:
        steps = [
            Step("bad", "test -e mended", 0, 60),
            Step("stuck", "sleep 600", 0, 0.1),
            Step("good", "echo x >>runs", 0, 60),
        ]
        self.assertEqual(Agenda(self.folder, 600, False).run(steps), [FAILED, TIMED_OUT, PASSED])
        (self.folder / "mended").touch()
        self.assertEqual(Agenda(self.folder, 600, False).run(steps), [FAILED, TIMED_OUT, PASSED])
        self.assertEqual(Agenda(self.folder, 600, True).run(steps), [PASSED, TIMED_OUT, PASSED])
        self.assertEqual((self.folder / "runs").read_text(), "x\n")

    def test_leaves_what_does_not_fit_for_the_next_run(self) -> None:
        steps = [
            Step("long", "true", 1000, 2000),
            Step("chart", "true", 0, 60, after="long"),
            Step("short", "true", 0, 60),
        ]
        self.assertEqual(Agenda(self.folder, 600, False).run(steps), [LEFT, LEFT, PASSED])
        self.assertEqual(Agenda(self.folder, 6000, False).run(steps), [PASSED, PASSED, PASSED])

    def test_a_step_that_the_budget_cuts_short_has_not_failed(self) -> None:
        steps = [Step("cut", "sleep 600", 0, 600)]
        self.assertEqual(Agenda(self.folder, GRACE_S + 0.3, False).run(steps), [LEFT])

    def test_runs_steps_that_share_at_once_and_any_other_alone(self) -> None:
        meet = "touch {}; until [ -e {} ]; do sleep 0.01; done; sleep 0.2; echo x >>ended"
        both_ended = "[ $(wc -l <ended) = 2 ]"
        steps = [
            Step("first", meet.format("a", "b") + "; touch made", 0, 60, shares=True),
            Step("reader", "test -e made", 0, 60, after="first", shares=True),
            Step("second", meet.format("b", "a"), 0, 60, shares=True),
            Step("alone", both_ended, 0, 60),
        ]
        self.assertEqual(Agenda(self.folder, 600, False, jobs=4).run(steps), [PASSED] * 4)


if __name__ == "__main__":
    unittest.main()
