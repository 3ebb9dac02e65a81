"""De Leeuw's (1968) models of two concepts, and the kernel learner."""
