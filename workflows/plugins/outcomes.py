"""How a node ends."""

import traceback
from collections.abc import Callable

from nipype import Node

# Gets each node that ends, with None or the text of its failure.
Report = Callable[[Node, str | None], None]


def attempt(node: Node) -> str | None:
    try:
        node.run()
    except Exception:
        return traceback.format_exc()
    return None


def is_done(node: Node) -> bool:
    """Ask only once the nodes before it are done, as it keeps the inputs that it then reads."""
    try:
        return all(node.is_cached())
    except Exception:  # running the node will say what is wrong
        return False
