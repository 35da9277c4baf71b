---
argument_specs:
  main:
    short_description: Validate the variables and survey the node, before any change
    options:
      rdmakit_python:
        description: The node's interpreter for the verifier. It must be the one that the distribution's pyverbs serves.
        type: str
        default: /usr/bin/python3
      rdmakit_allow_reboot:
        description: Whether a playbook may reboot a node. Neither `site` nor `verify` ever needs to.
        type: bool
        default: false
