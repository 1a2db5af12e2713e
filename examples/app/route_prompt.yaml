- role: system
  content: |
    Route the customer's message to one of: billing, delivery, returns, account.
    A colleague's note on the last message: {note}
- {role: user, content: "{message}"}
