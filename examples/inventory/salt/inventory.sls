#!py


def run():
    facts = {"ssh_port": __grains__["ssh_port"]}
    if __pillar__["inventory"] == facts:
        return {"inventory is current": {"test.nop": []}}
    return {"inventory/report": {"event.send": [{"data": facts}]}}
