"""What Ray says of the cluster's nodes."""

import ray

from dataforge.engine.runners.ray.placement import Node


def living_nodes() -> list[Node]:
    """The nodes with all their resources, in a fixed order."""
    nodes = []
    for node in sorted(ray.nodes(), key=lambda node: node["NodeID"]):
        if node["Alive"]:
            name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {node['NodeID'][:8]})"
            cores, gpus, memory = (int(node["Resources"].get(resource, 0)) for resource in ("CPU", "GPU", "memory"))
            nodes.append(Node(node["NodeID"], name, cores, gpus, memory))
    return nodes


def free_resources() -> Node:
    """All that no other job holds, as if it were one node. Ray's public interface gives only that sum."""
    free = ray.available_resources()
    cores, gpus, memory = (int(free.get(resource, 0)) for resource in ("CPU", "GPU", "memory"))
    return Node("", "the cluster", cores, gpus, memory)
