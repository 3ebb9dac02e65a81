"""Simulation studies (recovery, calibration, design planning), and other analyses of many fits."""
