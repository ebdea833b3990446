"""What a user would write without the command. Each is timed as a whole process."""
