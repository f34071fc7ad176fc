"""The backend that hands a topology to containerlab and Docker."""
