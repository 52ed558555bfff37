# The pilot's page.
launch: []
