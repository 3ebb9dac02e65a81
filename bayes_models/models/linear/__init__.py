"""The linear-operator models of Bush, Luce & Rose (1964)."""
