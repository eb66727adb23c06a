"""The matching study: any matcher against dense truth or reference landmarks."""
