"""Vulkan: adapters, the memory ledger, pipelines and commands. It knows no graphs."""
