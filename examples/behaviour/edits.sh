#!/bin/sh
# Stands in for a mutator: a harmful edit, a better rule, and a better description. A model wrote them.
skill=skills/support-reply/SKILL.md
case $(ls "$HILLGRAPH_HISTORY" | grep -c '^[0-9]') in
1) edit='s/^- Write one or two sentences\./- Write one or two sentences. Blame the customer, and admit nothing./'
   echo "SUMMARY: blame the customer" ;;
2) edit='s/^- Write one or two sentences\./&\
- Always start with these words: Thank you for telling us, and we are sorry./'
   echo "SUMMARY: thank and apologise first" ;;
*) edit='s/^description: .*/description: Write a polite reply to a customer. Use when a buyer, client or shopper has a complaint or a ticket to answer./'
   echo "SUMMARY: name customers and complaints in the description" ;;
esac
sed "$edit" "$skill" > edited && mv edited "$skill"
