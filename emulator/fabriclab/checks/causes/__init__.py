"""Why a symptom arises. Checks find symptoms, and ask here."""
