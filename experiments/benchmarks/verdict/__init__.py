"""How often the gate passes rankers whose true quality is known, on simulated logs."""
