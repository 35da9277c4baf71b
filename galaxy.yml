---
namespace: rdmakit
name: stack
version: 0.1.0
readme: README.md
description: Installs the Linux RDMA stack (InfiniBand, RoCE, iWARP) and proves that it works.
authors:
  - The rdmakit contributors
license:
  - Apache-2.0
tags: [infrastructure, linux, networking, rdma, infiniband, hpc]
build_ignore:
  - ".*"
  - "*/__pycache__"
  - Makefile
  - benchmarks
  - dist
  - hatch_build.py
  - lab
  - pyproject.toml
  - scripts
  - tests
