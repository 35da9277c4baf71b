---
argument_specs:
  main:
    short_description: Validate the variables and survey the node, before any change
    # None of its own: Ansible would validate them first, and fail one host instead of the play.
    options: {}
