"""staged.cu is found by this file, but has no twin: the CPU scores by conditions_cpu.py."""
