def is_calibrated(*a): return True
def calibrate_method(*a): pass
