"""A fat tree, as text that both ibsim and `rdmakit fabric` read."""

from collections import defaultdict


def fat_tree(leaves, spines, hosts_on_a_leaf, adapters=1, rates=None):
    """Hosts are node0001 and on. `rates` has the rate of a (switch, port) that is not 4xEDR."""
    nodes, cables = {}, defaultdict(dict)

    def connect(switch, port, other, other_port):
        rate = (rates or {}).get((switch, port), "4xEDR")
        for here, number, there in ((switch, port, (other, other_port)), (other, other_port, (switch, port))):
            nodes.setdefault(here, len(nodes) + 1)
            cables[here][number] = (*there, rate)

    for leaf in range(leaves):
        for port in range(hosts_on_a_leaf):
            host, adapter = divmod(leaf * hosts_on_a_leaf + port, adapters)
            connect(f"leaf{leaf + 1}", port + 1, f"node{host + 1:04} mlx5_{adapter}", 1)
        for spine in range(spines):
            connect(f"leaf{leaf + 1}", hosts_on_a_leaf + spine + 1, f"spine{spine + 1}", leaf + 1)
    ids = {name: f"{'H' if ' ' in name else 'S'}-{number * 16:016x}" for name, number in nodes.items()}
    lines = []
    for name, lid in nodes.items():
        adapter, guid = " " in name, lid * 16
        lines += ["", "devid=0x1017", f"caguid={guid:#x}" if adapter else f"switchguid={guid:#x}({guid:x})"]
        tail = "" if adapter else f" base port 0 lid {lid} lmc 0"
        lines.append(f'{"Ca" if adapter else "Switch"}\t{max(cables[name])} "{ids[name]}"\t\t# "{name}"{tail}')
        for port, (other, other_port, rate) in sorted(cables[name].items()):
            own, address = (f"({guid + 1:x}) ", f" lid {lid} lmc 0") if adapter else ("", "")
            lines.append(
                f'[{port}]{own}\t"{ids[other]}"[{other_port}]\t\t#{address} "{other}" lid {nodes[other]} {rate}'
            )
    return "\n".join(lines) + "\n", ids
