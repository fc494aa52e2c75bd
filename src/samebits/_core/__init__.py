"""What every other part needs: types, layouts, errors and settings."""
