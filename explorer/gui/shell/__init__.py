"""The main window: its menus, docks, bars and documents."""
