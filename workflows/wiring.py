"""What the builders share."""

from typing import Any

from filelock import FileLock
from nipype import IdentityInterface, Node


class LockedNode(Node):
    """Waits for any other job that is at the same node of a shared work folder."""

    def run(self, updatehash: bool = False) -> Any:
        with FileLock(f"{self.output_dir()}.lock"):
            return super().run(updatehash)


def make_node(interface: Any, name: str, **options: Any) -> Node:
    node = LockedNode(interface, name, **options)
    node.config = {"execution": {"remove_unnecessary_outputs": False}}  # it would take the sidecars
    return node


def doors(inputs: list[str], outputs: list[str]) -> tuple[Node, Node]:
    return Node(IdentityInterface(inputs), "inputnode"), Node(
        IdentityInterface(outputs), "outputnode"
    )


def same(*fields: str) -> list[tuple[str, str]]:
    return [(field, field) for field in fields]


def from_outputnode(*fields: str) -> list[tuple[str, str]]:
    return [(f"outputnode.{field}", field) for field in fields]
