"""The rolling upgrade: its packages, its progress, and what must be let go before a reboot."""
