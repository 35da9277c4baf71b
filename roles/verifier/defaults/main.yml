---
rdmakit_expect: {}
