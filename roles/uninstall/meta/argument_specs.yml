---
argument_specs:
  main:
    short_description: Remove what rdmakit added, and put back what it set aside
    options: {}
