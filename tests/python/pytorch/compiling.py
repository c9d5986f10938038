"""Holds the backend against eager."""

import copy

import pytest
import torch

from skud import inductor
from skud.inductor.report import Report

on_each_device = pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])


def compiled(function, patches=None, **options):
    """Also gives the report, which fills as it is compiled."""
    torch.compiler.reset()
    report = Report()

    def backend(graph, inputs):
        return inductor.compile_graph(graph, inputs, patches or {}, report)

    return torch.compile(function, backend=backend, **options), report


def check(function, *args, **tolerances):
    """Gives the report. What it does to its arguments is compared too."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    run, report = compiled(function)
    torch.testing.assert_close((run(*ours), ours), (function(*theirs), theirs), equal_nan=True, **tolerances)
    return report


def taken(report):
    return sorted(problem.split()[0] for problem in report.taken.elements())
