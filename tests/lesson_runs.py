"""Lessons with their solutions put in, and what their checks then print."""

import re
import shutil
from pathlib import Path

import nbformat

LESSONS = Path(__file__).parents[1] / "notebooks"


def write_solved(folder):
    """Copy the lessons. After each exercise's check come its solution, and the check again."""
    shutil.copytree(LESSONS, folder)
    for path in folder.glob("*.ipynb"):
        notebook, text = nbformat.read(path, 4), (folder / "solutions" / f"{path.stem}.md").read_text("utf-8")
        answers = [row for row, cell in enumerate(notebook.cells) if cell.source.startswith("# Your answer")]
        solutions = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        for row, solution in reversed(list(zip(answers, solutions, strict=True))):
            again = notebook.cells[row + 1].source
            notebook.cells.insert(row + 2, nbformat.v4.new_code_cell(solution + again, id=f"solved-{row}"))
        nbformat.write(notebook, path)
    return folder


def printed(cells, stream="stdout"):
    outputs = (output for cell in cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == stream)


def assert_only_the_solutions_are_right(notebook):
    solved = [row for row, cell in enumerate(notebook.cells) if cell.id.startswith("solved-")]
    assert solved
    for row in solved:
        blank, solution = notebook.cells[row - 1 : row + 1]
        checks = blank.source.count("check(")
        assert printed([blank]).count("Not answered yet.") == checks > 0, blank.source
        assert printed([solution]).count("Right.") == checks, printed([solution])
