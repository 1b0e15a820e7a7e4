"""Run directories: who may write them, what they hold, and when one may be continued."""
