"""What the builders share."""

from typing import Any

from nipype import IdentityInterface, Node


def make_node(interface: Any, name: str, **options: Any) -> Node:
    node = Node(interface, name, **options)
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
