"""Who changed which rule, and when: from the admin, the API, rules files and factories alike."""
