"""The classes of the manual's page on extending, and a constrained random walk that reaches new times."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import spatialgh as sg

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text("utf-8")


def defined(name):
    """Run the page's definition of a class, as a notebook would, and return all the names that it leaves."""
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {"__name__": "__main__"}
    for block in dict.fromkeys([blocks[0], next(block for block in blocks if f"class {name}(" in block)]):
        exec(block.partition("\nfit = ")[0], names)
    return names


@sg.stored("tests.walk_model")
class WalkModel(sg.LatentModel):
    """The times are 1 to `count`. The values sum to zero, and at order 2 they also have no trend."""

    column: str
    count: int
    order: int

    @property
    def size(self):
        return self.count

    def precision(self):
        differences = np.diff(np.eye(self.size), self.order, axis=0)
        return differences.T @ differences

    def constraints(self):
        return np.vander(np.arange(self.size), self.order).T

    def design(self, table):
        return table.indicators(self.column, range(1, self.size + 1))

    def extended(self, table):
        last = int(table.numbers(self.column).max())
        return replace(self, count=last) if last > self.size else self, np.arange(self.size)


@sg.stored("tests.walk")
class Walk(sg.LatentTerm):
    column: str
    order: int = 1

    def model(self, table, context):
        return WalkModel(self.column, int(table.numbers(self.column).max()), self.order)
