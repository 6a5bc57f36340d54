"""Ctrl-CIC on a T5-family model. Start with p_ctrl.py and r_ctrl.py."""
