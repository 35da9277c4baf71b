---
argument_specs:
  main:
    short_description: Install the rdmakit command and the node's expectation
    options:
      rdmakit_expect:
        description: >-
          What the node should have, with the keys of an expectation file. The role adds the modules, units and
          memlock limit that the other roles set up and, if no ports are listed, the software devices.
        type: dict
        default: {}
      rdmakit_python:
        description: >-
          The node's interpreter for the verifier, which should be the one that the distribution's pyverbs serves.
          Unset, it is /usr/bin/python3 or, where that is older than 3.9, a newer one beside it.
        type: str
