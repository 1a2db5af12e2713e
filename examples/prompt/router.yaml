- role: system
  content: "Route the customer's message to one of: billing, delivery, returns, account, none."
- role: user
  content: "{input}"
