"""Functions on directed graphs, each a dictionary from a node to those that it leads to."""


def from_edges(edges):
    """The graph of these pairs."""
    graph = {}
    for source, target in edges:
        graph[source] = [*graph.get(source, []), target]
        graph[target] = graph.get(target, [])
    return graph


def reverse(graph):
    """The same with each edge turned around."""
    turned = {node: [] for node in graph}
    for source, targets in graph.items():
        for target in targets:
            turned[target].append(source)
    return turned


def in_degrees(graph):
    """How many edges lead to each node."""
    degrees = dict.fromkeys(graph, 0)
    for targets in graph.values():
        for target in targets:
            degrees[target] += 1
    return degrees


def reachable(graph, start):
    """Every node that a path leads to, the start included."""
    seen = {start}
    for _ in graph:
        following = {target for node in seen for target in graph[node]}
        seen |= following
    return sorted(seen)


def distances(graph, start):
    """The fewest steps to each node that can be reached."""
    steps, frontier = {}, {start}
    for step in range(len(graph)):
        steps |= dict.fromkeys(frontier, step)
        frontier = {target for node in frontier for target in graph[node]} - set(steps)
    return steps


def build_order(graph):
    """Each node after all that it leads to."""
    order = []
    for _ in graph:
        ready = [node for node in graph if node not in order and set(graph[node]) <= set(order)]
        if not ready:
            raise ValueError("the graph has a cycle")
        order.append(min(ready))
    return order


def is_path(graph, nodes):
    """Whether an edge leads from each node to the next."""
    if not nodes:
        return False
    steps = range(1, len(nodes))
    return all(nodes[index] in graph[nodes[index - 1]] for index in steps)


def height(tree, root):
    """The most edges from the root down to a leaf."""
    tallest = 0
    for child in tree[root]:
        below = height(tree, child)
        tallest = max(tallest, below + 1)
    return tallest
