"""What `import tidegate` gives.

Nothing here may import `config`, which may be the user's own, or read Django's settings.
"""
