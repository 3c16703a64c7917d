"""What feeds a learner its steps. A loop knows no rule's or policy's insides."""
