"""Pure functions of a recording and the intent."""
