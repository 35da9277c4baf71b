"""What is known about drivers, systems and verbs. Roles and checks both read it from here."""
